"""Finding the passages of a folder that bear on a request, so that the model need only read them."""
