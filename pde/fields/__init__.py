"""Whole solutions: their values at the nodes, their derivatives, and equations to project."""
