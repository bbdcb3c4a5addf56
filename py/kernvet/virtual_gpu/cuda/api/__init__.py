"""The functions that programs call, by family. The runtime's and the driver's share one where they mean the same."""
