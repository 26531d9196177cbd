"""How a call runs: its blocks, threads, interrupts, progress and warnings."""
