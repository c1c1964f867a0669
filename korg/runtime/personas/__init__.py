"""What each persona does with a job, with a model and without."""
