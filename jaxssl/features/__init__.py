"""What rows and labels become before a solve: scaling, labels, hidden layers and kernel maps."""
