"""The model families, and the seam through which training and inference see them."""
