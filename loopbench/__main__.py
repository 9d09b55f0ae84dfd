from loopbench.cli import main

main(prog_name="loopbench")
