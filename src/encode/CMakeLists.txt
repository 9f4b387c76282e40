target_sources(togguf PRIVATE blocks.c dither.c encoder.c exact.c floats.c scaled.c workspace.c)
# GCC vectorizes a comparison of floats only if it need not trap. No result changes.
set_source_files_properties(dither.c TARGET_DIRECTORY togguf PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
