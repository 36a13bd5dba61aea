"""The families that tell face from everything else."""
