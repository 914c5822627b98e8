# 1/2 on |u| <= 1, edge included; also called rectangular
box: {}
