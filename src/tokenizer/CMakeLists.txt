target_sources(togguf PRIVATE chat_template.c older_files.c reader.c special_tokens.c steps.c
                              tokenizer.c tokenizer_json.c tokens.c)
