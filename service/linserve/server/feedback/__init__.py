"""Recording served predictions, taking outcomes, and keeping the live error up to date."""
