"""The figures, each drawn onto axes that the caller owns."""
