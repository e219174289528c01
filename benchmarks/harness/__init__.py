"""What the rows share: data, processes, servers, load, and the table of results."""
