"""Case files, the run folder, data generation under MPI, training, the report and the commands."""
