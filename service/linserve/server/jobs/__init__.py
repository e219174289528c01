"""Work too heavy for a serving process: training jobs, and calls run on the side."""
