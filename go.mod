module verifeed

go 1.26
