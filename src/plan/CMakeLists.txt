target_sources(togguf PRIVATE choose.c imatrix.c metadata.c mixes.c notices.c plan.c risks.c
                              rotation.c rules.c)
