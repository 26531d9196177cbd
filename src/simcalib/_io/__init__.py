"""The file that `Index.save` writes. docs/serving.md describes its format."""
