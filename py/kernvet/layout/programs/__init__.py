"""Lays out a whole C or C++ program, in steps that can be cached one by one."""
