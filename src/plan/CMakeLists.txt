target_sources(togguf PRIVATE choose.c estimates.c imatrix.c language_mixes.c make.c metadata.c mixes.c
                              notices.c risks.c rotation.c rules.c scaled.c)
