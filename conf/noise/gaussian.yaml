# normal
gaussian: {}
