"""CUDA for the virtual GPU: a toolkit to build with, and the runtime, driver and cuBLAS that its programs call."""
