"""Code that Tenorite does not generate: CUDA C++, PTX and cubins."""
