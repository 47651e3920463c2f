"""The two files that users write, as strict models. Nothing here imports NumPy, so mistakes are answered at once."""
