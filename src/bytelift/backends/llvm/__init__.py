"""Machine code through LLVM. Only `machine` imports llvmlite."""
