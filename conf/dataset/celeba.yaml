# @package _global_
# CelebA's aligned faces with their 40 attributes
defaults:
  - override /loader: training

source:
  type: images
  path: ??? # holds img_align_celeba/ and the lists, as torchvision lays them out
  labels: list_attr_celeba.txt
  by_split: {table: list_eval_partition.txt, names: [train, val, test]}
  label_column: [
    5_o_Clock_Shadow, Arched_Eyebrows, Attractive, Bags_Under_Eyes, Bald, Bangs, Big_Lips, Big_Nose,
    Black_Hair, Blond_Hair, Blurry, Brown_Hair, Bushy_Eyebrows, Chubby, Double_Chin, Eyeglasses,
    Goatee, Gray_Hair, Heavy_Makeup, High_Cheekbones, Male, Mouth_Slightly_Open, Mustache,
    Narrow_Eyes, No_Beard, Oval_Face, Pale_Skin, Pointy_Nose, Receding_Hairline, Rosy_Cheeks,
    Sideburns, Smiling, Straight_Hair, Wavy_Hair, Wearing_Earrings, Wearing_Hat, Wearing_Lipstick,
    Wearing_Necklace, Wearing_Necktie, Young,
  ]
transforms:
  to_tensor: {}
