# r = |x - c|, with c the centre of the cube
cone: {}
