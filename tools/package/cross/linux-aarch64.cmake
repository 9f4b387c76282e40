set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)

set(CMAKE_FIND_ROOT_PATH /usr/aarch64-linux-gnu)
include(${CMAKE_CURRENT_LIST_DIR}/search.cmake)

# Runs the generator of the man page and the completions.
find_program(TOGGUF_QEMU qemu-aarch64)
if(TOGGUF_QEMU)
  set(CMAKE_CROSSCOMPILING_EMULATOR ${TOGGUF_QEMU} -L /usr/aarch64-linux-gnu)
endif()
