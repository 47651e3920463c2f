"""What one site does with its own data: the two rounds, as tasks that can be resumed and spread over workers."""
