"""Networks that map the earlier variables of a row to the distribution of the next one."""
