"""What a fitted model holds, and what it says of rows and cells."""
