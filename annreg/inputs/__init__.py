"""What the caller hands over, checked and put into the forms that the engine reads."""
