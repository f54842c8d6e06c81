"""Solves a case's points, on any number of ranks, without losing one."""
