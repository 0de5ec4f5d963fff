"""Training with torch, on the CPU or on CUDA."""
