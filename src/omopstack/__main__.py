from omopstack.cli import main

main()
