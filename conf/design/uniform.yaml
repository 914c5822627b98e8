# uniform on the unit cube, redrawn for each replicate
uniform: {}
