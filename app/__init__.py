"""thetaline: multidimensional adaptive testing as a service."""
