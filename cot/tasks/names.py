"""Names that make readable tokens: a hundred people, a hundred cities and a hundred animals."""

PEOPLE = """
Ada Aiko Alan Amara Amir Ana Anders Arjun Astrid Ayla Ben Bianca Boris Bruno Camila Carlos Chen
Chidi Clara Dara David Diego Dmitri Elena Eli Emeka Emma Erik Esther Farah Fatima Felix Finn Freya
Grace Greta Gustav Hana Hassan Hugo Ida Igor Imani Ines Iris Ivan Jamal Jin Jonas Julia Kai Kenji
Kofi Lars Layla Leo Lina Luca Malik Marta Mateo Maya Mei Mira Nadia Nia Nils Noor Olga Omar Oscar
Pablo Petra Priya Quinn Rafael Ravi Rosa Ruth Sam Sara Sven Tariq Tess Theo Tomas Uma Vera Victor
Wei Willa Xavier Yara Yuki Yusuf Zane Zara Zoe Otto Nina
""".split()

CITIES = """
Accra Algiers Amman Ankara Athens Auckland Baghdad Baku Bangkok Beijing Beirut Belgrade Bergen
Berlin Bern Bogota Boston Brisbane Bristol Brussels Budapest Cairo Calgary Caracas Chennai Chicago
Colombo Cork Dakar Dallas Delhi Denver Dhaka Doha Dubai Dublin Durban Geneva Genoa Glasgow Hamburg
Hanoi Harare Havana Helsinki Istanbul Jaipur Jakarta Kampala Karachi Kigali Krakow Kyiv Kyoto Lagos
Lahore Leeds Lima Lisbon London Luanda Lusaka Lyon Madrid Manila Miami Milan Montreal Mumbai Munich
Muscat Nairobi Naples Osaka Oslo Ottawa Paris Perth Porto Prague Quito Rabat Riga Rome Santiago
Seattle Seoul Seville Sydney Taipei Tallinn Tbilisi Tokyo Toronto Tunis Turin Venice Vienna Warsaw
Zagreb
""".split()

ANIMALS = """
alpaca ant badger bat bear beaver bee beetle bison boar camel cat cheetah cobra condor crab crane
crow deer dingo dog dolphin donkey dove duck eagle eel elephant elk emu falcon ferret finch flamingo
fox frog gazelle gecko gibbon giraffe goat goose gorilla gull hare hawk hedgehog heron hippo horse
hyena ibex ibis iguana jackal jaguar koala lark lemur leopard lion llama lobster lynx magpie mole
moose moth mouse newt octopus orca ostrich otter owl ox panda parrot pelican penguin puffin puma
rabbit raven rhino robin salmon seal shark sloth stork swan tiger toad turtle walrus whale wolf yak
zebra
""".split()
NAME_GROUPS = (("people", PEOPLE), ("cities", CITIES), ("animals", ANIMALS))  # for `cot ask --list`
