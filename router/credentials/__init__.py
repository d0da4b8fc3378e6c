"""Reading secrets, putting them where a spec says, and keeping them out of everything else."""
