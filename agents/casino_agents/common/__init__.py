"""What every layer uses: settings, users' classes, stored files and plain tables."""
