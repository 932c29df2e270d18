from petbridge.cli import main

main()
