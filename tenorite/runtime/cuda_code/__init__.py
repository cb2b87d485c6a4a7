"""Code that Tenorite did not compile here: CUDA C++, PTX and cubins."""
