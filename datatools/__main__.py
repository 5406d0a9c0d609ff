from datatools.cli import main

main(prog_name="datatools")
