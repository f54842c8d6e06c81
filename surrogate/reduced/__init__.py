"""Models of the equations themselves: their projection, and its error bound."""
