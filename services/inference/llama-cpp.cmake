# `make` has llama.cpp's build include this file, so that it compiles only what the engine calls.
# A plain `pip install` works without it, and takes longer.
set(LLAMA_BUILD_COMMON OFF)
# The arithmetic is all in ggml, which keeps its -O3. This library only builds the graphs.
cmake_language(DEFER CALL target_compile_options llama PRIVATE -O1)
