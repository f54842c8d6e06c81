"""Example cases, with their meshes and scripts."""
