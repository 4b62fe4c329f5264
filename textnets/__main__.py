from textnets.cli import main

main()
