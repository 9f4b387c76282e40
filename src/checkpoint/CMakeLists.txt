target_sources(togguf PRIVATE bpe.c checkpoint.c companions.c ema.c folder.c imatrix.c model_card.c
  open.c pipeline.c sentencepiece.c shards.c unwrap.c)
target_sources(togguf PRIVATE sentence_modules.c unmerged.c)
