target_sources(togguf PRIVATE arrange.c blocks.c classify.c companions.c completeness.c components.c
  config_keys.c donor.c engine_needs.c engines.c layout.c metadata.c notices.c prediction.c rename.c
  repair.c select.c tensors.c unknown.c)
target_sources(togguf PRIVATE trained_names.c transform_conventions.c transform_record.c transforms.c)
target_sources(togguf PRIVATE experts.c language_config.c language_model.c output_layer.c rope.c
                              sliding_window.c)
