# r = 2 |x - c|^2, with c the centre of the cube
bowl: {}
