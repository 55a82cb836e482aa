from pzazz.cli import main

main()
