"""llama.cpp in this process, on a copy of the model in 4 or 8 bits. The default where there is no GPU."""
