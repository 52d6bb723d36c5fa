"""What can be asked: the options, tasks, losses, links and offsets."""
