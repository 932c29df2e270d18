"""What a terminal and a program say to each other. No I/O."""
